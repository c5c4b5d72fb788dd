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
        annotations: {summary: "The {{ $labels.loop }} of the server {{ $labels.instance }} keeps failing."}
      - alert: NetmusterHostDead
        expr: max by (host) (netmuster_host_trouble{trouble="dead"})
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} is not alive. `netmuster host show` says why."}
      - alert: NetmusterHostUnhealthy
        expr: max by (host) (netmuster_host_trouble{trouble="unhealthy"})
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} is not healthy. `netmuster host show` lists its problems."}
      - alert: NetmusterHostOutOfSync
        expr: max by (host) (netmuster_host_trouble{trouble="out_of_sync"})
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} stays out of sync, so changes do not take effect there."}
      - alert: NetmusterHostsInTrouble
        expr: max by (trouble) (netmuster_unnamed_hosts_in_trouble) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} more hosts are {{ $labels.trouble }} than have an alert of their own."}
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
        expr: max by (host, extension) (netmuster_host_extension_failing)
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.extension }} fails on {{ $labels.host }}."}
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
