package harness

// Mckey has mckey send ten messages of 100 bytes from one node to a group that the others have joined.
func (f *Fabric) Mckey(sender string, members ...string) {
	f.WantBytes(uint64(len(members))*10*100, func() {
		var receivers []*Process
		for _, node := range members {
			r := f.Node(node).WithWrapper("stdbuf", "-oL").Start("mckey", "-m", "239.1.1.1", "-b", f.Addr(node))
			receivers = append(receivers, r)
		}
		for _, r := range receivers {
			r.AwaitOutput("joined dgid")
		}
		f.Node(sender).Run("mckey", "-s", "-o", "-m", "239.1.1.1").Want("return status 0")
		for _, r := range receivers {
			r.Succeed().Want("data transfers complete", "return status 0")
		}
	})
}
