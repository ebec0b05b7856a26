# What softib's fault rules did in one run. To do it again: softib run --replay FILE -- COMMAND
version: 1
command: [./app, two words]
ending: exit status 1
node: node2
fabric:
  topology: star:8
  adapter: mlx5
  link_layer: ib
  sm: builtin
  namespaces: true
  strict: true
  memlock: true
  zero_copy: true
seed: 18446744073709551615
given:
  - drop,rate=0.3
rules:
  - rule: drop,rate=0.3
    acted:
      - series: "node2/app#2/qp1 packets"
        from: 2
        to: 46
  - rule: fail,verb=reg_mr,nth=3
    acted:
      - series: node2/app reg_mr
        at: [3]
  - rule: crash,node=node3,after=1s
    moments:
      - steps: {node2/app: 90}
        idle: 1.5ms
        failures: 1
failures:
  - series: node2/app reg_mr
    number: 3
    result: ENOMEM
  - series: "node2/app#2/qp1 sends"
    number: 45
    result: status 12 (IBV_WC_RETRY_EXC_ERR) for a SEND
    loss: {rule: "drop,rate=0.3", acknowledged: 44, arrived: 45, received: 2, answered: 1}
