pace: 40
replies:
  writer:
    - { if: "'warmer' in prompt", text: "Good news for night owls: dark mode is here! You will find it under Settings." }
    - Dark mode is now available. Turn it on under Settings.
  reviewer:
    - { if: "'could not be improved' not in system", json: { passed: true, comments: [] } }
    - { if: "'night owls' in prompt", json: { passed: false, comments: [It could be plainer] } }
    - json: { passed: false, comments: [It could be warmer] }
