"""Speed measurements: `bench.case` says how to add one."""
