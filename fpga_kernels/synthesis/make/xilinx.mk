# Vitis, from 2022.1 on. It uses neither sw_emu nor, where vitis-run exists, vitis_hls.
KERNEL_FILE = kernel.cpp
CSIM_UNIT = kernel.cpp
include make/common.mk

VITIS_REMEDY = source settings64.sh of your Vitis installation
XRT_REMEDY = source its setup.sh (usually in /opt/xilinx/xrt)$(if $(IS_ZYNQ), or the SDK for the board)
ifeq ($(call found,vitis-run),)
HLS = vitis_hls -f
$(call need_tool,synth,vitis_hls,nor was vitis-run; $(VITIS_REMEDY))
else
HLS = vitis-run --mode hls --tcl
endif
$(call need_tool,hw_emu hw run_hw_emu,v++,$(VITIS_REMEDY))
$(call need_tool,run_hw_emu,emconfigutil,$(VITIS_REMEDY))
$(call need_value,synth,PART)
$(call need_value,synth hw_emu hw run_hw_emu,CLOCK)
$(call need_value,hw_emu hw run_hw_emu,PLATFORM)

# A Zynq platform's package is an SD card, which needs Linux. Without that, the linked file is kept.
ifeq ($(IS_ZYNQ),)
ifeq ($(origin ROOTFS),command line)
$(error this project is not for a Zynq, and boots from no SD card; leave out ROOTFS)
endif
ifeq ($(origin SYSROOT),command line)
$(error this project is not for a Zynq, and is not cross-compiled; leave out SYSROOT)
endif
else ifneq ($(ROOTFS),)
KERNEL_IMAGE = $(dir $(ROOTFS))Image
need_file = $(if $(call asked,hw_emu hw run_hw_emu),$(if $(wildcard $($1)),,$(error there is no $($1); set $1 to $2)))
$(call need_file,ROOTFS,the rootfs.ext4 of AMD's common image)
$(call need_file,KERNEL_IMAGE,the Linux kernel that goes with ROOTFS)
SD_CARD = --package.out_dir package --package.rootfs "$(abspath $(ROOTFS))" \
  --package.kernel_image "$(abspath $(KERNEL_IMAGE))"
endif
PACKAGE = $(if $(IS_ZYNQ),$(if $(SD_CARD),$(VPP_PACKAGE),cp linked.xclbin kernel.xclbin),$(VPP_PACKAGE))
VPP_PACKAGE = v++ -p linked.xclbin $(VPP) $(SD_CARD) -o kernel.xclbin

# The SDK of AMD's common image sets this, and CXX, to compile for a Zynq's Linux.
SYSROOT ?= $(SDKTARGETSYSROOT)
BOARD_ROOT = $(if $(IS_ZYNQ),$(SYSROOT))
XRT = $(if $(BOARD_ROOT),$(BOARD_ROOT)/usr,$(XILINX_XRT))
FOR_BOARD = $(if $(BOARD_ROOT),--sysroot="$(BOARD_ROOT)" )
OPENCL_CFLAGS ?= $(FOR_BOARD)-I"$(XRT)/include" -I"$(XRT)/include/xrt"
OPENCL_LIBS ?= $(FOR_BOARD)-L"$(XRT)/lib" -lxilinxopencl
ifneq ($(call asked,host run_hw_emu run_hw),)
ifeq ($(XRT)$(filter-out file,$(origin OPENCL_LIBS)),)
$(error XRT was not found; $(XRT_REMEDY))
endif
endif

HLS_LANGUAGE = -std=c++14 -fsigned-char -ffp-contract=off
HLS_INPUTS = -DDACE_SYNTHESIS -DDACE_XILINX -DDACE_XILINX_DEVICE_CODE -DHLSLIB_SYNTHESIS \
  -DHLSLIB_XILINX -D__VITIS_HLS__ -I$(TOP)/third_party/dace/include -I$(TOP)/third_party/hlslib/include
CLOCK_HZ = $(shell awk 'BEGIN { printf "%.0f", $(CLOCK) * 1e6 }')
# An Alveo card's kernel clock is scaled; a Zynq platform has fixed ones to choose from.
LINK_CLOCK = $(if $(IS_ZYNQ)$(filter xczu% xc7z% xck2%,$(PART)),--clock.defaultFreqHz $(CLOCK_HZ),--kernel_frequency $(CLOCK))
VPP = -t $(VPP_MODE) --platform "$(PLATFORM)"
HLS_CONFIG = config_compile -pipeline_style frp$(if $(IS_RELAXED), -unsafe_math_optimizations)
SETTINGS = $(PLATFORM) $(LINK_CLOCK) $(HLS_CONFIG) $(COMPILE_FLAGS) $(LINK_FLAGS)
build/synth/settings.txt: SETTINGS = $(PART) $(CLOCK) $(HLS_CONFIG)
# Packaging has its own record, so that another root file system links nothing again.
build/hw_emu/.package/settings.txt build/hw/.package/settings.txt: SETTINGS = $(SD_CARD)
build/hw_emu/%: VPP_MODE = hw_emu
build/hw/%: VPP_MODE = hw

synth: $(call each,build/synth/%/csynth.xml) $(OTHER_KERNELS:%=build/synth/%/csynth.xml)
hw_emu: $(call each,build/hw_emu/%/kernel.xclbin)
hw: $(call each,build/hw/%/kernel.xclbin)

MODES = csim hw_emu hw
ENVIRONMENT_hw_emu = XCL_EMULATION_MODE=hw_emu EMCONFIG_PATH="$$PWD/build/hw_emu"
ENVIRONMENT_hw = env -u XCL_EMULATION_MODE
BITSTREAM_hw_emu = build/hw_emu/%/kernel.xclbin
BITSTREAM_hw = build/hw/%/kernel.xclbin
# A run on a card builds no bitstream: that takes hours, and its machine may have no Vitis.
NEEDS_hw_emu = $(BITSTREAM_hw_emu) build/hw_emu/emconfig.json

run_hw_emu: $(call each,$(NEEDS_hw_emu))
run_hw_emu run_hw: run_%: host
	@$(call run_tests,$*)

build/synth/%/csynth.xml: designs/%/kernel.cpp make/synth.tcl build/synth/settings.txt
	@rm -rf $(@D)
	@HLS_SOURCE=$(TOP)/$< HLS_TOP=$(TOP_$*) HLS_FLAGS="$(HLS_LANGUAGE) $(HLS_INPUTS)" \
	  HLS_PART="$(PART)" HLS_CLOCK=$(CLOCK) HLS_CONFIG="$(HLS_CONFIG)" \
	  $(STEP) $(@D) synth $(HLS) $(TOP)/make/synth.tcl
	cp $(@D)/hls/solution/syn/report/csynth.xml $@

build/hw_emu/emconfig.json: build/hw_emu/settings.txt
	@$(STEP) $(@D) emconfig emconfigutil --platform "$(PLATFORM)" --od .

define bitstream_rules
build/$1/%/kernel.xo: designs/%/kernel.cpp build/$1/settings.txt
	@mkdir -p $$(@D) && echo '$$(HLS_CONFIG)' >$$(@D)/config.tcl
	@$$(STEP) $$(@D) compile v++ -c $$(VPP) -k $$(TOP_$$*) $$(HLS_INPUTS) \
	  --advanced.prop "kernel.$$(TOP_$$*).kernel_flags=$$(HLS_LANGUAGE)" \
	  --hls.clock $$(CLOCK_HZ):$$(TOP_$$*) --hls.pre_tcl "$$$$PWD/$$(@D)/config.tcl" \
	  --save-temps $$(COMPILE_FLAGS) -o kernel.xo $$(TOP)/$$<

build/$1/%/linked.xclbin: build/$1/%/kernel.xo designs/%/link.cfg \
                          $(OTHER_KERNELS:%=build/$1/%/kernel.xo)
	@$$(STEP) $$(@D) link v++ -l $$(VPP) --config $$(TOP)/designs/$$*/link.cfg $$(LINK_CLOCK) \
	  $$(LINK_FLAGS) -o linked.xclbin kernel.xo $(OTHER_KERNELS:%=../%/kernel.xo)

build/$1/%/kernel.xclbin: build/$1/%/linked.xclbin build/$1/.package/settings.txt
	@$$(STEP) $$(@D) package $$(PACKAGE)
	@cp designs/$$*/design.json $$@.json
endef
$(foreach mode,hw_emu hw,$(eval $(call bitstream_rules,$(mode))))
