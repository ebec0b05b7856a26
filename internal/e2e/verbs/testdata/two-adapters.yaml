# One node, so that one process can hold both ends of a connection that crosses a switch.
version: 1
hosts:
  node1:
    adapters:
      - {ports: 2}
      - {ports: 2}
switches:
  leaf: {ports: 4}
cables:
  - node1:1 leaf
  - node1:2 leaf
  - node1:3 leaf
  - node1:4 leaf
partitions:
  - key: 0x10
    limited: node1
  - key: 0x20
    full: "node1:1"
    limited: "node1:3"
