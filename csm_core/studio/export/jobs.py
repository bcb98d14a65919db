"""The kinds of job that write a conversation to files, or read one from a project."""

from csm_core.jobs import JobKind
from csm_core.jobs.kinds import EXPORTS, UPLOADS

EXPORTING = JobKind("export", "Exporting", share=EXPORTS)
IMPORTING = JobKind("import", "Importing", share=UPLOADS)
