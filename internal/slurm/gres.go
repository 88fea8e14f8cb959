package slurm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/workload/allocation"
)

// ParseGPUs reads SLURM_JOB_GPUS.
func ParseGPUs(list string) (gpus []allocation.GPU, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		index, err := strconv.ParseUint(strings.TrimSpace(item), 10, 16)
		if err != nil {
			return nil, fmt.Errorf("SLURM_JOB_GPUS is %q, and not a list of numbers", list)
		}
		gpus = append(gpus, allocation.GPU{Index: int(index)})
	}
	return gpus, nil
}

// AddFiles gives each GPU its device files. Slurm numbers them after it has merged
// gres.conf with what it detects and sorted the result, so only slurmd can tell the order.
func (n Node) AddFiles(ctx context.Context, gpus []allocation.GPU) error {
	out, err := n.run(ctx, "slurmd", "-G", "-N", n.Name)
	if err != nil {
		return err
	}
	files, err := parseGres(out)
	if err != nil {
		return err
	}
	for _, gpu := range gpus {
		if gpu.Index >= len(files) {
			return fmt.Errorf("the job has GPU %d, and `slurmd -G` lists %d", gpu.Index, len(files))
		}
	}
	for i := range gpus {
		for _, file := range files[gpus[i].Index] {
			if target, err := filepath.EvalSymlinks(file); err == nil {
				file = target // as from /dev/dri/by-path
			}
			gpus[i].Files = append(gpus[i].Files, file)
		}
	}
	return nil
}

var gresLine = regexp.MustCompile(`Gres Name=gpu .*\bCount=(\d+) .*\bFile=(\S+)`)

// parseGres returns the files of each GPU that `slurmd -G` lists, in Slurm's order.
// The Index on its lines is only the number in a file's name.
func parseGres(out string) (files [][]string, _ error) {
	for _, line := range gresLine.FindAllStringSubmatch(out, -1) {
		if line[1] != "1" {
			return nil, fmt.Errorf("`slurmd -G` lists %s GPUs as one, under %s", line[1], line[2])
		}
		files = append(files, strings.Split(line[2], ","))
	}
	if len(files) == 0 {
		return nil, errors.New("`slurmd -G` lists no GPU with a file")
	}
	return files, nil
}
