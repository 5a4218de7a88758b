import os

# A fault in finnlike must fail a test, in this process and in those that it starts.
os.environ["FINNLIKE_TRACEBACK"] = "1"
