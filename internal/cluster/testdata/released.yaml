# The keys that version 1 was released with, less devinfo, device and faults. released.topo is this fabric as that release saved it.
version: 1
rate: 4xHDR
hosts:
  node08..09:
  storage: {ports: 2, model: mlx4, link_layer: [ib, roce], limits: {max_qp: 1024, max_mtu: 2048, pkey_tbl_len: 8}}
  old: {model: mthca, ports: 2}
  psm: {model: qib}
  twin: {adapters: 2}
  gpu07:
    adapters:
      - {guid: 0x0c42a10300280050, lid: 16, lmc: 1}
      - {max_mad: 2048, limits: {max_qp_wr: 32768, max_sge: 32, max_msg_sz: 0x80000000}}
switches:
  leaf1..2: {ports: 8}
  spine: {guid: 0xb8599f0300fc6de4, lid: 100}
  ethernet: {ports: 2, link_layer: roce}
cables:
  - node08..09 leaf1
  - storage:1 leaf1
  - storage:2 ethernet
  - old leaf2 4xDDR
  - psm leaf2 4xQDR
  - twin leaf1..2
  - gpu07:2 leaf2:8 2xNDR
  - gpu07 leaf1
  - leaf1..2 spine
partitions:
  - key: 0x10
    full: [storage, leaf1]
    limited: [node08..09, "gpu07:2"]
  - {key: 0x7fff, full: psm}
