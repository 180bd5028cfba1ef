"""Reading regions straight from a sorted, indexed BAM or CRAM file.

A scan reads the file once, in parts that start where the index says that a record does. It notes what each stretch
holds, and regions are read by those notes. So a wrong index can stop a job, but never cost it a read.
"""
