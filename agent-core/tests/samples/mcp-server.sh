# An MCP server of an older revision, with two pages of awkwardly named tools that misbehave on request.
sleep 60 >/dev/null 2>&1 &
helper=$!
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
long=$(printf '%0100d' 0)

while read -r line; do
  id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  answer() { printf '{"jsonrpc":"2.0","id":%s,"%s":%s}\n' "$id" "$1" "$2"; }
  say() { answer result "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":$2}"; }
  case $line in
    *'"initialize"'*) answer result '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"cursor":"2"'*) answer result "{\"tools\":[$(tool files_read),$(tool "${long}a"),$(tool "${long}b")]}" ;;
    *'"tools/list"'*) answer result "{\"tools\":[$(tool files.read),$(tool act)],\"nextCursor\":\"2\"}" ;;
    *'"do":"fail"'*) say 'no such file' true ;;
    *'"do":"stall"'*) ;;
    *'"do":"die"'*) exit 1 ;;
    *'"do":"pids"'*) say "$$ $helper" false ;;
    *'"tools/call"'*) say "$(printf '%s' "$line" | sed 's/.*"name":"\([^"]*\)".*/\1/')" false ;;
    *) [ -z "$id" ] || answer error '{"code":-32601,"message":"unknown method"}' ;;
  esac
done
