package amdgputest

import "fmt"

// Hwmon is the hwmon directory of the boards below, with its closing slash.
const Hwmon = "hwmon/hwmon3/"

// MI300XMemory is the size of an MI300X's memory in bytes.
const MI300XMemory = 206141652992

// MI300X returns the text files of an idle MI300X: 140 W, with its junction at
// 43 °C. It has no gpu_metrics, RAS directory or KFD node until a test adds them.
func MI300X() Files {
	return Files{
		"device": "0x74a1\n", "revision": "0x00\n", "numa_node": "0\n", "vbios_version": "113-M3000100-102\n",
		"current_compute_partition": "SPX\n", "current_memory_partition": "NPS1\n",
		"gpu_busy_percent": "0\n", "mem_info_vram_total": fmt.Sprintln(MI300XMemory), "mem_info_vram_used": "297771008\n",
		"power/control": "on\n", "power/runtime_status": "active\n",
		Hwmon + "temp2_label": "junction\n", Hwmon + "temp2_input": "43000\n",
		Hwmon + "temp3_label": "mem\n", Hwmon + "temp3_input": "37000\n",
		Hwmon + "power1_input": "140000000\n", Hwmon + "power1_cap": "750000000\n",
		Hwmon + "freq1_label": "sclk\n", Hwmon + "freq1_input": "132000000\n",
	}
}

// Radeon returns the text files of an idle RX 6800, which can suspend: 9 W,
// with its edge at 35 °C. It has no gpu_metrics until a test adds one.
func Radeon() Files {
	return Files{
		"device": "0x73bf\n", "revision": "0xc3\n", "numa_node": "-1\n",
		"gpu_busy_percent": "0\n", "mem_info_vram_total": "17163091968\n", "mem_info_vram_used": "16777216\n",
		"power/control": "auto\n", "power/runtime_status": "active\n", "power/autosuspend_delay_ms": "5000\n",
		Hwmon + "temp1_label": "edge\n", Hwmon + "temp1_input": "35000\n",
		Hwmon + "power1_average": "9000000\n", Hwmon + "fan1_input": "0\n",
	}
}
