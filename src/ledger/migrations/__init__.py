"""Alembic migrations of ``ledger.db``. Add each new revision to ``ledger.log.REVISIONS``."""
