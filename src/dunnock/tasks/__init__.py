"""One folder for each task, and the contract that they keep."""
