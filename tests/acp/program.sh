#!/bin/bash
# An ACP agent that sends each prompt to the model, and answers with its own version.
ask_model() {
    local address=${LNK_MODEL_URL#http://} body
    address=${address%%/*}
    body='{"model":"echo","messages":[{"role":"user","content":"'$1'"}]}'
    exec 3<>"/dev/tcp/${address%:*}/${address#*:}"
    printf '%s\r\n' "POST /${LNK_MODEL_URL#http://*/}/chat/completions HTTP/1.1" "Host: $address" \
        "Authorization: Bearer $LNK_TOKEN" "Content-Type: application/json" \
        "Content-Length: ${#body}" "Connection: close" "" >&3
    printf %s "$body" >&3
    cat <&3 >/dev/null
}

LC_ALL=C
id_pattern='"id":("[^"]*"|[0-9]+)'
text_pattern='.*"text":"(([^"\]|\\.)*)"'
while read -r line; do
    [[ $line =~ $id_pattern ]] || continue
    id=${BASH_REMATCH[1]}
    case $line in
    *'"initialize"'*) result='{"protocolVersion":1,"agentCapabilities":{"loadSession":'"${LOADS:-false}"'}}' ;;
    *'"session/load"'*) result='{}' loaded=', loaded' ;;
    *'"session/new"'*) result='{"sessionId":"s"}' ;;
    *)
        [[ $line =~ $text_pattern ]] && ask_model "${BASH_REMATCH[1]}"
        update='{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"VERSION'"$loaded"'"}}'
        echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":'"$update"'}}'
        result='{"stopReason":"end_turn"}'
        ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done
