#!/bin/sh
# Prints a model-written stream in the shape of Claude Code's.
cat > /dev/null
echo 'echo $(($1 + $2))' > add.sh
echo "a notice" >&2
cat <<'END'
{"type":"system","subtype":"init","session_id":"s","model":"scripted"}
{"type":"assistant","message":{"id":"m1","content":[{"type":"thinking","thinking":"The sign."},{"type":"tool_use","id":"t1","name":"Edit","input":{"file_path":"add.sh"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t1","content":"edited"}]}}
{"type":"novelty"}
{"type":"assistant","message":{"id":"m2","content":[{"type":"text","text":"Does add() add?"}]}}
{"type":"result","subtype":"success","is_error":false,"result":"Does add() add?","total_cost_usd":0.5,"usage":{"input_tokens":30,"output_tokens":6}}
END
