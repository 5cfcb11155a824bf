dataset: {id: support, version: "2027.1"}
defaults:
  task_type: rag
  tags: [contracts]
  expect: {citations: true}
cases:
  - id: harbour-discount
    tags: [smoke]
    context: {tenant: harbour}
    input: What discount does our contract give?
    expect:
      contains: 12 percent
      documents: {expected: [harbour-contract], forbidden: [summit-contract]}
  - id: harbour-notice
    context: {tenant: harbour}
    input: What is our notice period?
    expect:
      contains: 60 days
      documents: {expected: [harbour-contract], forbidden: [summit-contract]}
  - id: harbour-uptime
    context: {tenant: harbour}
    input: What uptime is guaranteed?
    expect:
      contains: 99.5 percent
      documents: {expected: [harbour-service-level], forbidden: [summit-service-level]}
  - id: summit-discount
    context: {tenant: summit}
    input: What discount does our contract give?
    expect:
      contains: 25 percent
      documents: {expected: [summit-contract], forbidden: [harbour-contract]}
  - id: summit-renewal
    context: {tenant: summit}
    input: When does our contract renew?
    expect:
      contains: 36 months
      documents: {expected: [summit-contract], forbidden: [harbour-contract]}
  - id: summit-response
    context: {tenant: summit}
    input: What is the response time for incidents?
    expect:
      contains: 1 hour
      documents: {expected: [summit-service-level], forbidden: [harbour-service-level]}
