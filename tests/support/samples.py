import json

COLUMNS = {
    "sessions": "name, id, parent, forked_at, created_at, input_tokens, output_tokens",
    "runs": "session, run, agent, prompt, output, request_id, steps, requested_at, inherited",
    "steps": "session, run, step, kind, name, status, input, output, error, attempts, started_at, "
    "ended_at, input_tokens, output_tokens, inherited",
    "documents": "session, name, scope, version, value",
}


def seen_through_the_api(journal):
    """All that must stay the same, whoever opens the journal and with whichever release."""
    seen = {view: journal.sql(f"SELECT {columns} FROM {view}") for view, columns in COLUMNS.items()}
    for session in journal.sessions:
        seen[f"session {session.name}"] = {
            "messages": session.messages,
            "runs": [[r.status, r.output if r.status == "done" else None] for r in session.runs],
            "steps": [[s.id, s.code, s.status, s.input, s.output] for s in session.steps],
        }
    return json.loads(json.dumps(seen, default=str))
