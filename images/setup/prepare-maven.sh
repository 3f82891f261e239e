# Fetches all that `mvn test` needs, and compiles. Surefire fetches its provider only once it has found a test class,
# so each module is given an empty one to find. That also works when the project's own tests do not compile.
set -u
class=AgentboxNoTests
scratch=$(mktemp -d)
echo "class $class {}" >"$scratch/$class.java"
javac -nowarn -source 8 -target 8 "$scratch/$class.java" 2>/dev/null || javac "$scratch/$class.java" || exit

modules=()
while IFS= read -r -d '' pom; do modules+=("${pom%/*}"); done < <(find . -name src -prune -o -name pom.xml -print0)
for module in "${modules[@]}"; do
  [[ -d $module/src/test ]] && mkdir -p "$module/target/test-classes" && cp "$scratch/$class.class" "$module/target/test-classes"
done

mvn --no-transfer-progress --fail-at-end test -Dtest=$class -Dmaven.compiler.failOnError=false \
  -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false -Dmaven.test.failure.ignore=true
status=$?

for module in "${modules[@]}"; do
  rm -rf "$module/target/test-classes/$class.class" "$module/target/surefire-reports"
  # Maven copies resources again each time and removes none, so one that a branch deletes would otherwise live on.
  for pair in main:classes test:test-classes; do
    [[ -d $module/src/${pair%:*}/resources ]] || continue
    find "$module/src/${pair%:*}/resources" -type f -printf '%P\0' |
      (cd "$module/target/${pair#*:}" 2>/dev/null && xargs -0 rm -f --)
  done
done
# So that the wrapper has its Maven, for an agent that prefers it.
[[ ! -x mvnw ]] || ./mvnw --version >/dev/null 2>&1
exit "$status"
