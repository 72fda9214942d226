name: demo
defaults: { isolation: worktree, protected_paths: [tests] }
tasks:
  slug:
    model: openai/gpt-5.4
    prompt: Write slug.sh, which prints its argument in lower case, with hyphens between the words.
    check: sh tests/slug.sh
  initials:
    model: anthropic/claude-sonnet-4-6
    prompt: Write initials.sh, which prints the upper-case initials of its argument.
    check: sh tests/initials.sh
  verify:
    depends_on: [slug, initials]
    run: sh tests/slug.sh && sh tests/initials.sh && echo "Both tests pass on the merged code."
