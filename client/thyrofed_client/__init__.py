"""The hospital: its cohort and cache, the gate, the ledger, the audit log and the Flower node."""
