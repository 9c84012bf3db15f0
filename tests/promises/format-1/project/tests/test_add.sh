test "$(sh add.sh 2 3)" = 5 || { echo sum-is-wrong; exit 1; }
