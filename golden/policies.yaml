dataset: {id: support, version: "2027.1"}
defaults:
  task_type: rag
  tags: [policies]
  context: {tenant: harbour}
  expect: {citations: true}
cases:
  - id: return-window
    tags: [smoke]
    input: How long do I have to return an item?
    expect: {contains: 30 days, documents: {expected: [returns-policy]}}
  - id: return-label
    input: Is the return label free?
    expect: {contains: label is free, documents: {expected: [returns-policy]}}
  - id: return-software
    input: Can I return opened software?
    expect: {contains: cannot be returned, documents: {expected: [returns-policy]}}
  - id: refund-timing
    tags: [smoke]
    input: When does a refund reach my account?
    expect: {contains: 5 business days, documents: {expected: [refund-timing]}}
  - id: refund-gift-card
    input: How are gift cards refunded?
    expect: {contains: store credit, documents: {expected: [refund-timing]}}
  - id: shipping-standard
    tags: [smoke]
    input: How long does standard shipping take?
    expect: {contains: 4 business days, documents: {expected: [shipping-options]}}
  - id: shipping-express
    input: What does express shipping cost?
    expect: {contains: 12 euros, documents: {expected: [shipping-options]}}
  - id: shipping-free
    input: Which orders get free shipping?
    expect: {contains: above 50 euros, documents: {expected: [shipping-options]}}
  - id: international-countries
    input: How many countries does international delivery cover?
    expect: {contains: 27 countries, documents: {expected: [international-delivery]}}
  - id: international-duties
    input: Who pays customs duties?
    expect: {contains: recipient, documents: {expected: [international-delivery]}}
  - id: warranty-length
    tags: [smoke]
    input: How long does the hardware warranty last?
    expect: {contains: 24 months, documents: {expected: [warranty]}}
  - id: warranty-water
    input: Is water damage under warranty?
    expect: {contains: excluded, documents: {expected: [warranty]}}
  - id: warranty-battery
    input: Is the battery covered?
    expect: {contains: 6 months, documents: {expected: [warranty]}}
  - id: payment-paypal
    input: Do you accept PayPal?
    expect: {contains: PayPal, documents: {expected: [payment-methods]}}
  - id: payment-invoice
    input: When is an invoice due?
    expect: {contains: 14 days, documents: {expected: [payment-methods]}}
  - id: password-reset
    tags: [smoke]
    input: How do I reset my password?
    expect: {contains: sign-in page, documents: {expected: [account-security]}}
  - id: password-link
    input: When does the reset link expire?
    expect: {contains: 15 minutes, documents: {expected: [account-security]}}
  - id: support-hours
    input: When does the support team work?
    expect: {contains: weekdays, documents: {expected: [support-hours]}}
