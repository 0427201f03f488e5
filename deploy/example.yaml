# Values for deploy/chart: two agents that share a provider's key, each with a bot of its own.
image: registry.example/lnk:1

defaults:
  settings:
    model: anthropic/claude-sonnet-5
    budget: { daily_usd: 2 }
  secrets:
    ANTHROPIC_API_KEY: { name: keys }

agents:
  home:
    settings:
      connections:
        telegram: {}
    secrets:
      TELEGRAM_BOT_TOKEN: { name: bots, key: home }
  work:
    settings:
      timezone: Europe/Berlin
      connections:
        telegram: { owner: "42" }
      schedules:
        briefing: { cron: "0 8 * * 1-5", text: "What is on today?" }
    secrets:
      TELEGRAM_BOT_TOKEN: { name: bots, key: work }
