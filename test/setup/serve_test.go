//go:build lab

package setup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// addPools returns a pools file with each setting that needs a permission, and adds what those name.
func addPools(r *recorder) string {
	r.SetQuota("eu-west-1", sandbox.QuotaOnDemandG, 0) // serve reads a quota only once every placement has refused
	r.AddKeyPair(lab.Region, "laptop")
	r.AddImage(sandbox.Image{Parameter: "/runnerctl/image"})
	return fmt.Sprintf(`# ${not} %%{a template}
pools:
  gpu:
    market: spot
    max-price: 5
    image: /runnerctl/image
    tags: team=ml
    warm: 1
    idle-timeout: 3m
  reserved:
    capacity-reservation: %s
    key-name: laptop
    instance-profile: trainer
    public-ip: true
  anywhere:
    region: all
  refused:
    region: eu-west-1
    warm: 1
`, r.AddReservation(sandbox.Reservation{Count: 2}))
}

// startTask runs serve with the task's variables, and of the sandbox's only its addresses and the role's keys.
func startTask(r *recorder, task container, secrets map[string]string) *lab.Server {
	cmd := exec.CommandContext(r.t.Context(), lab.Binary(r.t), task.Command...)
	cmd.Dir = r.t.TempDir()
	cmd.Env = slices.DeleteFunc(slices.Clone(r.env), func(entry string) bool {
		return !strings.HasPrefix(entry, "AWS_") && !strings.HasPrefix(entry, "GITHUB_API_URL=")
	})
	for _, v := range task.Environment {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	for _, secret := range task.Secrets {
		cmd.Env = append(cmd.Env, secret.Name+"="+secrets[secret.Name]+"\n") // as a terminal or echo ends it
	}
	return lab.Serve(r.t, cmd)
}

// serving takes serve through a lease, a job in each pool, and passes over a fleet that has leaks.
func serving(r *recorder, task container) {
	var notices atomic.Int32
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { notices.Add(1) }))
	defer webhook.Close()
	leaks := addLeaks(r)
	finished := r.AddMachine(sandbox.MachineSpec{})
	finished.Runner().Remove()
	serve := startTask(r, task, map[string]string{"RUNNERCTL_GITHUB_TOKEN": sandbox.Token, "RUNNERCTL_NOTIFY": webhook.URL})

	await := func(what string, match func(*sandbox.Instance) bool) *sandbox.Instance {
		serve.WaitFor(what, func() bool { return slices.ContainsFunc(r.Instances(), match) })
		all := r.Instances()
		return all[slices.IndexFunc(all, match)]
	}
	warm := await("a warm machine", func(m *sandbox.Instance) bool { return m.Tag(cloud.TagPool) == "gpu" && m.Tag(cloud.TagSchedule) != "" })
	deadline := warm.Tag(cloud.TagDeadline)
	r.Advance(90 * time.Second)
	serve.WaitFor("its lease to be renewed", func() bool { return warm.Tag(cloud.TagDeadline) > deadline })

	runJob := func(pool string) {
		job := r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{pool}})
		machine := await("a machine of "+pool+" to have a run", func(m *sandbox.Instance) bool { return m.Tag(cloud.TagPool) == pool && m.Tag(cloud.TagRun) != "" })
		job.Finish(sandbox.Success)
		serve.WaitFor("that machine's end", machine.Ended)
	}
	runJob("gpu")
	runJob("reserved")
	runJob("anywhere")
	serve.WaitForLog("is 0 vCPUs")
	serve.WaitFor("a pass to end the leaks", func() bool { return leaks.overdue.Ended() && finished.Ended() })
	serve.WaitFor("a notice of it", func() bool { return notices.Load() > 0 })
	serve.Stop()
	r.wantEnded(false, leaks.wanted...)
}
