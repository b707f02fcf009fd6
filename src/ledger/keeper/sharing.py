"""What a keeper that several machines use cannot settle by itself."""

import shlex

from ledger.base import locks
from ledger.base.wording import some
from ledger.keeper.store import Store


def remarks(store: Store) -> list[str]:
    """Return a remark on locks that stay on this machine, and on each other machine whose work is in doubt."""
    found = []
    if locks.reach(store.folder) == locks.LOCAL:
        found.append(
            f"The keeper at {store.folder} is mounted so that its locks stay on this machine. Run commands on one "
            "machine at a time, or have its locks shared."
        )
    for host in store.hosts_in_doubt():
        found.append(
            f"A command began on {host}, and the keeper's locks cannot show from here whether it has ended. Run "
            f"`ledger status` there. If that machine has died, run `{shlex.join(['ledger', 'keeper', 'clear', host])}`."
        )
    for host, folders in store.scratch_left().items():
        found.append(
            f"A command was killed on {host}, and may have left decrypted samples in {some(folders)}. Run "
            "`ledger status` there to remove them. If that machine is gone, run "
            f"`{shlex.join(['ledger', 'keeper', 'clear', host])}`."
        )
    return found
