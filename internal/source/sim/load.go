package sim

import "math"

// gpu is one GPU at one moment.
type gpu struct {
	index  int
	uptime float64 // seconds
	load   float64 // 0 to 1
	work   float64 // the integral of load, in seconds
	memory float64 // share in use
}

// wave is a part of a load that swings.
type wave struct {
	amplitude, period float64
}

type workload struct {
	mean, memory float64
	waves        []wave
	// lag shifts each GPU against the previous one, in seconds.
	lag float64
}

var (
	training  = workload{mean: 0.88, memory: 0.83, lag: 0.3, waves: []wave{{0.06, 23}, {0.04, 3.7}, {0.02, 0.9}}}
	inference = workload{mean: 0.45, memory: 0.61, lag: 17, waves: []wave{{0.25, 71}, {0.12, 11}, {0.05, 1.7}}}
	idle      = workload{memory: 0.0015}

	workloads = [len(buses)]workload{training, training, training, training, inference, inference, idle, idle}
)

func at(index int, uptime float64) gpu {
	w := workloads[index]
	g := gpu{index: index, uptime: uptime, load: w.mean, work: w.mean * uptime, memory: w.memory}
	for _, part := range w.waves {
		speed := 2 * math.Pi / part.period
		phase := speed * w.lag * float64(index)
		g.load += part.amplitude * math.Sin(speed*uptime+phase)
		g.work += part.amplitude * (math.Cos(phase) - math.Cos(speed*uptime+phase)) / speed
	}
	return g
}
