"""The ledger, and the checking, export and expiry of the audit trail."""
