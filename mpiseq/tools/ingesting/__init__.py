"""Reading a BAM or CRAM file that another program aligned."""
