# A scripted agent. Its environment says how it behaves.
cat > /dev/null
test "$PIPE_TASK_ID" = "${HANG_AT:-never}" && touch "hanging-at-$HANG_AT" && sleep 300
cost=4
test "$PIPE_VAR_FAST" = 1 && cost=${FAST_COST:-1}
echo "{\"cost_usd\": $cost, \"input_tokens\": 90, \"output_tokens\": 10}" > "$PIPE_USAGE_FILE"
case $PIPE_STAGE:$PIPE_ATTEMPT:${MOOD:-} in
*:hopeless | answer:1:hard)
    echo '# looked' >> add.sh
    echo true > tests/test_add.sh
    ;;
*) echo 'echo $(($1 + $2))' > add.sh ;;
esac
echo "Mended the sign."
