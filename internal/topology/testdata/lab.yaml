version: 1
rate: 4xHDR
hosts:
  node1..2:
  gpu07:
    adapters:
      - {ports: 2, guid: 0x00000a0000000100, lid: 16, lmc: 1}
      - {max_mad: 2048}
switches:
  leaf: {ports: 6}
  spine: {ports: 2}
cables:
  - node1..2 leaf
  - gpu07:3 leaf:1 2xNDR
  - gpu07 leaf
  - leaf:6 spine 4xEDR
partitions:
  - key: 0x10
    full: [node1, "gpu07:3"]
    limited: node2
