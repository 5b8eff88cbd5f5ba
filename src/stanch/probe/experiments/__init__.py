"""Changes the copy in ways that the job could not survive, and measures what each change does.

The samples and the suspected holders enter, or else the plan for a traced run. What leaves is the
bytes that each collection, release or destruction freed, or the line that leaks and its bytes a
call.
"""
