"""The GDRCopy errors in a job's own output: what each means, and what this node shows of its causes."""
