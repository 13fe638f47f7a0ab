"""`--gdr-mpi`: this pytest process as one rank of a job. MPI carries messages between rank 0 and the others."""
