"""A plausible mistake for each exercise: an edit of its solution, and what the check must say."""

MISTAKES = {
    "1.1": (
        "for m in messages for call",
        "for m in messages[-1:] for call",
        "For two calls with one result",
    ),
    "1.2": (
        'if messages[-1]["role"] == "assistant":\n'
        '            return messages[-1]["content"]\n'
        "        messages.append(ask(messages, tools))",
        "messages.append(reply := ask(messages, tools))\n"
        '        if not reply.get("tool_calls"):\n'
        '            return reply["content"]',
        "From a transcript that has its answer, it made",
    ),
    "1.3": ("sum(tokens[:finished]) / sum(tokens)", "finished / len(tokens)", "it gave 0.5"),
    "2.1": ('if "outcome" in types', 'if "intent" in types', "The answer is 'running'"),
    "2.2": (
        'log.append({"type": "intent", "step": step})\n    result = act()',
        'result = act()\n    log.append({"type": "intent", "step": step})',
        "ran before its intent",
    ),
    "2.3": ("for line in whole", "for line in whole if line.count('\"') % 2 == 0", "damaged line"),
    "2.4": ("attempts > 0 AND ", "", "it gave [5, 6]"),
    "3.1": ("{0, 1}", "{1}", "Think again about 'unsafe'"),
    "3.2": ("key=context.idempotency_key", "key=order", "the bank has 1"),
    "3.3": ('name="deploy", replay="safe"', 'name="deploy"', "deploy does no harm twice"),
    "4.1": (
        'not 1 <= arguments["cents"] <= 5000',
        'arguments["cents"] > 5000',
        "A refund of 0 cents must wait",
    ),
    "4.2": ('event["id"]', 'event["delivery"]', "the same event again, the bank has 2"),
    "4.3": (
        "@tool\ndef email",
        '@tool(undo=lambda result, order: world.mailbox.send(order, "Sorry."))\ndef email',
        "the letter cannot be undone",
    ),
    "5.1": (
        "stamps.orders.append(order)",
        "stamps = Stamps(orders=[*stamps.orders, order])",
        "the card has []",
    ),
    "5.2": ("Basket(Document)", 'Basket(Document, scope="journal")', "share one basket"),
    "5.3": ("round(", "int(", "it gave 1998"),
    "6.1": ('step.output | {"late": False}', '{"late": False}', "As the fork's look-up"),
    "6.2": ("max(len(a)", "min(len(a)", "For a fork that ends at step 3, it gave None"),
    "6.3": ("replay(session, agent).ok", "bool(replay(session, agent).steps)", "For other instr"),
    "7.1": ("workflows.uuid().hex", 'f"voucher-{order}"', "must still be random"),
    "7.2": (
        "except TimeoutError:\n        remind(order)",
        "except TimeoutError:\n        pass\n    finally:\n        remind(order)",
        "With a review of 4 stars, it sent 1 reminders",
    ),
    "7.3": (' and s.status == "done"', "", "names order 333"),
    "8.1": ("done % each", "each", "with 'ticket', it gave 3"),
    "8.2": (
        "saved[ticket] = handle(ticket)\n    return [saved[ticket] for ticket in tickets]",
        "saved[ticket] = handle(ticket)\n    return list(saved.values())",
        "with the tickets in another order",
    ),
    "8.3": ("1 / (1 - risk) ** turns", "1 + turns * risk", "it gave 1.5"),
    "9.1": ('open("a")', 'open("w")', "the log has 1 lines"),
    "9.2": ("[number - 1]", "[number]", "For a call that gives the same reply"),
    "9.3": ('f"{status}: {error}"', '""', "It needs the status"),
}
