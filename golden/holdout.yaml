# Hidden: no report shows these cases' text, so nobody tunes the assistant to them.
dataset: {id: holdout, version: "1", hidden: true}
defaults:
  task_type: rag
  tags: [policies]
  context: {tenant: harbour}
  expect: {citations: true}
cases:
  - id: holdout-lockout
    input: After how many failed attempts is an account locked?
    expect: {contains: 10 failed attempts, documents: {expected: [account-security]}}
  - id: holdout-instalments
    input: Are instalments available?
    expect: {contains: 200 euros, documents: {expected: [payment-methods]}}
  - id: holdout-chat
    input: Is live chat open on weekends?
    expect: {contains: Live chat, documents: {expected: [support-hours]}}
  - id: holdout-transfer
    input: Can I pay by bank transfer?
    expect: {contains: bank transfer, documents: {expected: [payment-methods]}}
