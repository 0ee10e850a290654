# Scripted replies: a rate limit for a made-up service, whatever the task.
# Each tool call has a `result`, so no file is read or written and nobody is asked.
replies:
  architect:
    - if: call == 1
      tools: [{ name: ask, input: { question: Should the limit be for each user or each address? }, result: For each user. }]
    - if: path == 'plan'
      json:
        summary: First learn how requests and tests are laid out.
        contracts:
          - { role: explorer, goal: Find where requests are authenticated, files: [], constraints: Read only, inputs: None, acceptance: A path and a line }
          - { role: explorer, goal: Find how the API is tested, files: [], constraints: Read only, inputs: None, acceptance: One example }
    - if: path == 'plan#2'
      json:
        summary: Build the limiter and its test side by side.
        contracts:
          - { role: builder, goal: Limit each user to 60 requests a minute, files: [api/limit.py], constraints: No new packages, inputs: "api/auth.py:14 sets request.user", acceptance: Request 61 gets a 429 }
          - { role: builder, goal: Test the limit, files: [tests/test_limit.py], constraints: No sleeping, inputs: Tests use the client fixture, acceptance: It fails without the limiter }
    - if: path == 'plan#3'
      json:
        summary: Mend the missing header.
        contracts:
          - { role: builder, goal: Send Retry-After with the 429, files: [api/limit.py], constraints: Change nothing else, inputs: "api/limit.py:9", acceptance: The header is in seconds }
    - json: { summary: "Each user now gets 60 requests a minute, then a 429 with Retry-After. tests/test_limit.py covers it.", contracts: [] }
  explorer:
    - if: turn == 1 and 'authenticated' in prompt
      tools: [{ name: search_files, input: { pattern: request\.user }, result: "api/auth.py:14: request.user = load(token)" }]
    - if: turn == 1
      tools: [{ name: list_files, input: { glob: tests/** }, result: "tests/conftest.py\ntests/test_auth.py" }]
    - { if: "'authenticated' in prompt", text: "api/auth.py:14 sets request.user, before any handler runs." }
    - Tests use pytest with a `client` fixture; see tests/test_auth.py.
  builder:
    - if: turn == 1 and 'Retry-After' in prompt
      tools: [{ name: edit_file, input: { path: api/limit.py, old: return Response(429), new: "return Response(429, {'Retry-After': '60'})" }, result: Wrote api/limit.py. }]
    - if: turn == 1 and 'Test the limit' in prompt
      tools: [{ name: write_file, input: { path: tests/test_limit.py, content: "def test_limit(client):\n    codes = [client.get('/').status for _ in range(61)]\n    assert codes[-1] == 429\n" }, result: Wrote tests/test_limit.py. }]
    - if: turn == 1
      tools: [{ name: write_file, input: { path: api/limit.py, content: "def limit(request):\n    if window.count(request.user) > 60:\n        return Response(429)\n" }, result: Wrote api/limit.py. }]
    - Done as the contract asks, and nothing else was touched.
  reviewer:
    - if: path == 'review#2' and turn == 1
      tools: [{ name: read_file, input: { path: api/limit.py }, result: "        return Response(429)" }]
    - if: path == 'review#2'
      json: { findings: [{ finding: The 429 has no Retry-After, evidence: "api/limit.py:9" }], verdict: rework }
    - json: { findings: [], verdict: accept }
