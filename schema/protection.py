import strawberry

from app.accounts.choices import set_sensitivity
from app.accounts.codeword import set_codeword
from app.boot.step_out import step_out
from app.memory.archive import archive, archived_memories, delete_archived, restore_archived
from app.memory.edits import cancel_edit, pending_edits
from app.memory.signals import dismiss_signal, scan, signals
from schema.fields import RELAY, expose
from schema.memories import BY_ID


@strawberry.type
class Query:
    pending_edits = expose(pending_edits)
    archived_memories = expose(archived_memories)
    signals = expose(signals, rename=RELAY)


@strawberry.type
class Mutation:
    cancel_edit = expose(cancel_edit, rename={"pending_edit_id": "id"})
    archive = expose(archive, rename=BY_ID)
    restore_archived = expose(restore_archived, rename=BY_ID)
    delete_archived = expose(delete_archived, rename=BY_ID)
    step_out = expose(step_out)
    scan = expose(scan)
    dismiss_signal = expose(dismiss_signal, rename={"signal_id": "id"})
    set_sensitivity = expose(set_sensitivity)
    set_codeword = expose(set_codeword)
