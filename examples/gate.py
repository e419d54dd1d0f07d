"""The permission gate as an extension with no dependencies. A deny list is a demonstration, not a sandbox.

cargo run -p examples --features extensions --bin gate-extension -- python3 examples/gate.py
"""

import json
import re
import sys

DESTRUCTIVE = {"rm", "dd", "mkfs", "shred", "sudo", "shutdown", "reboot"}


def tool_call(call):
    if call["tool"] != "bash":
        return {"action": "continue"}
    command = call["arguments"].get("command")
    if not isinstance(command, str):
        return {"action": "block", "reason": "`command` must be a string"}
    for word in re.split(r"[\W_]", command):
        if word in DESTRUCTIVE:
            return {"action": "block", "reason": f"`{word}` is destructive"}
    if command == "git log":
        call["arguments"]["command"] = "git log --oneline -n 20"
        return {"action": "modify", "patch": call}  # A patch is the whole new input.
    return {"action": "continue"}


def tool_result(result):
    result["content"] = re.sub(r"(?m)^([^=\n]*TOKEN)=.*", r"\1=[redacted]", result["content"])
    return {"action": "modify", "patch": result}


HOOKS = {"tool_call": tool_call, "tool_result": tool_result}
METHODS = {
    "initialize": lambda _: {
        "protocol_version": 1,
        "extension": {"name": "gate", "version": "1.0.0"},
        "registrations": {"hooks": list(HOOKS)},
    },
    "hook": lambda params: HOOKS.get(params["hook"], lambda _: {"action": "continue"})(params["input"]),
    "ping": lambda _: {},
    "shutdown": lambda _: {},
}

for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" not in message or "method" not in message:
        continue
    method = message["method"]
    if method in METHODS:
        answer = {"result": METHODS[method](message.get("params"))}
    else:
        answer = {"error": {"code": -32601, "message": f"method not found: {method}"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
    if method == "shutdown":
        break
