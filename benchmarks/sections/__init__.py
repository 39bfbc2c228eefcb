"""The parts of the report. Each has `measure(run)`, which gives plain data, and `tables(results)`."""
