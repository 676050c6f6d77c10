"""The coordinator: members, rounds, study designs, the journal and the report."""
