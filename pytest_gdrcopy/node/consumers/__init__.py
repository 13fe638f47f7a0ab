"""The programs that rely on GDRCopy."""
