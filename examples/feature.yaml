# Plans a feature, builds its parts in parallel worktrees, reviews the merged code and lints it.
# The commands are those of a Python project that uses uv.
#
#   depute run examples/feature.yaml -p edit -i goal="Add a --json flag"
#   depute diff last
#   depute apply last
name: feature
inputs: { goal: { description: What to build } }
defaults: { model: deepseek/deepseek-v4-pro, isolation: worktree, setup: uv sync }
tasks:
  plan:
    model: openai/gpt-5.5
    prompt: "Split this into independent parts: {{ inputs.goal }}"
    output_schema: { type: object, required: [parts], properties: { parts: { type: array } } }
  build:
    depends_on: [plan]
    for_each: tasks.plan.output.parts
    best_of: [kimi/kimi-k3, deepseek/deepseek-v4-pro]
    prompt: "Implement, with tests: {{ item }}"
    check: uv run pytest -q
    protected_paths: [tests/acceptance/**, "**/conftest.py", pytest.ini]
  polish:
    depends_on: [build]
    repeat: { until: tasks.review.output.ok, max: 3 }
    tasks:
      fix: { prompt: Fix what the last review found., check: uv run pytest -q }
      review:
        model: anthropic/claude-sonnet-4-6
        depends_on: [fix]
        permissions: read-only
        prompt: Review the change.
        output_schema: { type: object, required: [ok], properties: { ok: { type: boolean } } }
  lint:
    depends_on: [polish]
    run: uv run ruff check
