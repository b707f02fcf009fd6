"""Alembic's entry point for ``ledger.db``. Add each new revision to ``ledger.log.database.REVISIONS``.

It runs inside the caller's transaction, so a migration that is killed leaves the old schema whole.
"""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
