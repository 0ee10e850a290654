pace: 40
replies:
  helper:
    - { if: "'Message from' in last", text: "There is no config/server.toml, so I cannot tell which port it uses." }
    - text: The port should be in the configuration.
      tools: [{ name: read_file, input: { path: config/server.toml }, result: there is no file config/server.toml }]
