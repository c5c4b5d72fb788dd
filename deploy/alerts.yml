# Example alert rules for Prometheus. docs/monitoring.md has the scrape job that they expect.
groups:
  - name: netmuster
    rules:
      - alert: NetmusterServerDown
        expr: max(up{job="netmuster"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No server answers. Traffic flows on, but nothing can fail over."}
      - alert: NetmusterBrakeOn
        expr: max(netmuster_brake) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Most hosts are out of touch, so nothing is being moved."}
      - alert: NetmusterWorkUnplaced
        expr: max(netmuster_unplaced_replicas) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} replicas wait for an agent."}
      - alert: NetmusterLoopFailing
        expr: netmuster_loop_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The server's {{ $labels.loop }} keeps failing."}
      - alert: NetmusterHostsInTrouble
        expr: scalar(max(netmuster_hosts{fact="member"})) - max by (fact) (netmuster_hosts{fact=~"alive|healthy"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} members are not {{ $labels.fact }}."}
      - alert: NetmusterWorkUnprotected
        expr: max(netmuster_unprotected_replicas) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} replicas have no standby."}
      - alert: NetmusterWorkBroken
        expr: max(netmuster_broken_work) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} networks, routers or pools fail on every host that has tried them."}
      - alert: NetmusterExtensionFailing
        expr: max by (extension) (netmuster_extension_failures) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.extension }} fails on {{ $value }} hosts."}
      - alert: NetmusterSyncSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(netmuster_sync_lag_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Hosts take over 5 s to apply changes."}
      - alert: NetmusterJournalBehind
        expr: max(netmuster_journal_backlog) > 1000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} tasks have not been consumed."}
      - alert: NetmusterApiFailing
        expr: sum(rate(netmuster_api_request_seconds_count{status=~"5.."}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The API is answering with errors of its own."}
