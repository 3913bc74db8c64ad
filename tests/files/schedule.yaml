id: schedule
on:
  schedule: { cron: "0 0 0 * * * 2020", zone: PST }
steps:
  - { id: a, js: return 1 }
