name: hung-delegate
description: A lead waits for a delegate whose stream has gone silent.
model: anthropic/claude-sonnet-5-6
agents:
  lead: { system: You plan trips and delegate the looking up., delegates: [trains, hotels] }
  trains: { system: You look up trains. }
  hotels: { system: You list every hotel in the city., timeout: 40s }
steps:
  - { id: trip, agent: lead, prompt: Plan a weekend in Lyon. }
