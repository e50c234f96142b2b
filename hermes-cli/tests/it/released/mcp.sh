#!/bin/sh
# An MCP server with one tool, which needs nothing installed.
while read -r line; do
  id=${line#*\"id\":}
  case $line in
  *'"initialize"'*)
    answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"tides","version":"1"}}'
    ;;
  *'"tools/list"'*)
    answer='"result":{"tools":[{"name":"next","description":"The next tide.","inputSchema":{"type":"object"}}]}'
    ;;
  *'"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"Ebb at six."}]}' ;;
  *'"id":'*) answer='"error":{"code":-32601,"message":"no such method"}' ;;
  *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[,\}]*}" "$answer"
done
