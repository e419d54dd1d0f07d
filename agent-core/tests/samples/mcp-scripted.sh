# An MCP server for tests. It works in the current folder and does what the ON_* variables say.
# The `do` argument of a call is shell code, in base64.
result() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
say() { result "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}],\"isError\":${2:-false}}"; }
progress() {
  printf '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,%s}}\n' \
    "$token" "$1"
}
await_file() { until [ -e "$1" ]; do sleep 0.02; done; }
unknown() { refuse -32601 'unknown method'; }
greet() {
  result '{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}'
}
discovered() {
  result '{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{},"ttlMs":0,"cacheScope":"private"}'
}

echo $$ >>processes
eval "$ON_START"
while IFS= read -r line; do
  printf '%s\n' "$line" >>heard
  id=${line#*'"id":'} token=${line#*'"progressToken":'} code=${line#*'"do":"'}
  id=${id%%[,\}]*} token=${token%%[,\}]*} code=${code%%\"*}
  case $line in
    *'"method":"server/discover"'*) eval "${ON_DISCOVER:-unknown}" ;;
    *'"method":"initialize"'*) eval "${ON_INITIALIZE:-greet}" ;;
    *'"method":"notifications/'*) eval "$ON_NOTIFICATION" ;;
    *'"method":"tools/list"'*) result "{\"tools\":$TOOLS}" ;;
    *'"method":"tools/call"'*) eval "$(printf '%s' "$code" | base64 -d)" ;;
  esac
done
eval "$ON_END"
