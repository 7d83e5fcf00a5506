# What both vendors share. Every path is relative, so the project can be moved anywhere.
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:
.PHONY: help csim synth hw_emu hw host run_csim run_hw_emu run_hw clean FORCE

CXXFLAGS ?= -O2
# These give the generated code the meaning that it has in hardware, on any CPU.
COMPILE = $(CXX) $(LANGUAGE_FLAGS) -pthread $(CXXFLAGS)
STEP = sh make/step.sh
# Tools run in build/MODE/DESIGN.
TOP = ../../..
IS_RELAXED = $(filter 1,$(RELAXED_MATH))

ifneq ($(filter-out 0 1,$(RELAXED_MATH)),)
$(error RELAXED_MATH is $(RELAXED_MATH); give 0 or 1)
endif
ifneq ($(CLOCK),)
ifneq ($(shell awk 'BEGIN { print ("$(CLOCK)" ~ /^[0-9]+(\.[0-9]+)?$$/ && "$(CLOCK)" + 0 > 0) }'),1)
$(error CLOCK is $(CLOCK); give a number of MHz, such as 250)
endif
endif

# A model's targets need the same as the test in their MODE.
MODE ?= csim
ALIKE_infer = run_$(MODE)
ALIKE_library = $(if $(filter csim,$(MODE)),csim,host)
ALIKE_board = host

# These stop make before anything is built: $(call need_tool,GOALS,TOOL,REMEDY), and so on.
asked = $(strip $(foreach goal,$(MAKECMDGOALS),$(if $(filter $1,$(goal) $(ALIKE_$(goal))),$(goal))))
found = $(shell command -v $1 2>/dev/null)
need_tool = $(if $(call asked,$1),$(if $(call found,$2),,$(error $2 was not found; $3)))
need_value = $(if $(call asked,$1),$(if $($2),,$(error $2 is not set; run make $(call asked,$1) $2=...)))
$(call need_tool,csim host run_%,$(firstword $(CXX)),install g++ or clang++ or set CXX)

$(foreach design,$(DESIGNS),$(if $(filter $(design),$(REPLAYED) $(MODELS)),, \
  $(error there is no design $(design); set DESIGNS to some of $(sort $(REPLAYED) $(MODELS)))))
ifeq ($(MODELS),)
$(if $(call asked,infer library board),$(error this project holds no model; see make help))
endif

quoted = '$(subst ','\'',$1)'
each = $(foreach design,$(DESIGNS),$(subst %,$(design),$1))
programs = $(foreach design,$(DESIGNS),$(addprefix build/$1/$(design)/, \
  $(if $(filter $(design),$(REPLAYED)),test) $(if $(filter $(design),$(MODELS)),infer)))

# A mode other than csim has its ENVIRONMENT_mode and its BITSTREAM_mode, where % is the design.
# These take the mode, and then the design.
start = $(ENVIRONMENT_$1) build/$(if $(filter csim,$1),csim,host)/$2
bitstream = $(subst %,$2,$(BITSTREAM_$1))
run_launches = $(start)/test designs/$2/launches.txt $(bitstream)
run_model = $(start)/infer MODEL=designs/$2 $(addprefix BITSTREAM=,$(bitstream))
run_tests = $(foreach design,$(DESIGNS), \
  $(if $(filter $(design),$(MODELS)),$(call run_model,$1,$(design)) --test &&) \
  $(if $(filter $(design),$(REPLAYED)),$(call run_launches,$1,$(design)) &&)) true

help:
	@sed -n 's/^| `\(make [^`]*\)` | \(.*\) |$$/\1: \2/p' README.md

csim run_csim: $(call programs,csim)
	@$(call run_tests,csim)

host: $(call programs,host)

clean:
	rm -rf $(addprefix build/,csim host synth emulator hw_emu hw $(if $(and $(IS_ZYNQ),$(MODELS)),board))

# This file changes only when a setting does, and that mode is then built again.
build/%/settings.txt: FORCE
	@mkdir -p $(@D)
	@echo $(call quoted,$(SETTINGS)) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
build/csim/settings.txt: SETTINGS = $(COMPILE)
build/host/settings.txt: SETTINGS = $(COMPILE) $(OPENCL_CFLAGS) $(OPENCL_LIBS)

CSIM_INCLUDES = $(DACE_INCLUDES) -Icsim/include -Icsim/runtime
CSIM_HEADERS = $(wildcard csim/*/*.h csim/include/*/*.h)
HOST_SOURCES = designs/%/host.cpp designs/%/glue.cpp

# Makes one object file of several.
JOIN = $(COMPILE) -r -nostdlib
TEST_SOURCES = host/test.cpp $(wildcard host/*.h) $(CSIM_HEADERS)

build/csim/test.o: $(TEST_SOURCES) build/csim/settings.txt
	$(COMPILE) $(CSIM_INCLUDES) -c $< -o $@

build/csim/runtime.o: csim/runtime/runtime.cpp $(CSIM_HEADERS) build/csim/settings.txt
	$(COMPILE) $(CSIM_INCLUDES) -c $< -o $@

build/csim/%/design.o: designs/%/$(CSIM_UNIT) $(HOST_SOURCES) designs/%/$(KERNEL_FILE) \
                       $(OTHER_KERNELS:%=designs/%/kernel.cpp) build/csim/runtime.o
	@mkdir -p $(@D)
	$(JOIN) $(CSIM_INCLUDES) $(filter %.cpp %.o,$^) -o $@

build/csim/%/test: build/csim/test.o build/csim/%/design.o
	$(COMPILE) $^ -o $@

build/host/%/design.o: $(HOST_SOURCES) host/card.cpp $(wildcard host/*.h) $(CSIM_HEADERS) \
                       build/host/settings.txt
	@mkdir -p $(@D)
	$(JOIN) -Ihost $(CSIM_INCLUDES) $(OPENCL_CFLAGS) $(filter %.cpp,$^) -o $@

build/host/%/test: $(TEST_SOURCES) build/host/%/design.o
	$(COMPILE) $(CSIM_INCLUDES) $(OPENCL_CFLAGS) $(filter %.cpp %.o,$^) $(OPENCL_LIBS) -o $@
