agent: scripted
agents:
  scripted: {command: [sh, ../agent.sh]}
checks:
  tests: sh check.sh
