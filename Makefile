# `make help` lists the targets. They install what they need into .venv; to use an environment
# that you manage yourself, and have nothing installed, set VENV to its folder.

IS_SUPPORTED = 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 13))'
PYTHON ?= $(shell for name in python3 python3.12 python3.11 python3.10; do \
    $$name -c $(IS_SUPPORTED) 2> /dev/null && echo $$name && break; done)
VENV ?= .venv
JOBS ?= 2
ARGS ?=
KERNEL ?= gemv
DEVICE ?= u250

RUN = "$(VENV)/bin/python" -m
FK = $(RUN) fpga_kernels

# $(call installed,EXTRA) is the prerequisite that provides the package with that extra.
installed = $(if $(filter .venv,$(VENV)),.venv/installed-$(1))

# ARGS that begin with a size replace the kernel's reference design; options are added to it.
REFERENCE_gemv = 256 256 --dtype float32 --lanes 4 --specialize
REFERENCE_conv = 32 32 16 32 --dtype int8 --array 8x8 --specialize
REFERENCE_resnet8 = --array 4x16 --specialize
MODEL_resnet8 = build/resnet8/resnet8-int8.onnx
MODEL = $(MODEL_$(KERNEL))
DESIGN = $(if $(MODEL),onnx $(MODEL),$(KERNEL)) \
    $(if $(filter-out -%,$(firstword $(ARGS))),,$(REFERENCE_$(KERNEL))) $(ARGS)
# The settings of an exported project's Makefile work on this command line too.
typed = $(if $(filter command,$(origin $(1))),$(2) "$($(1))")
SETTINGS = $(call typed,PLATFORM,--platform) $(call typed,PART,--part) $(call typed,CLOCK,--clock) \
    $(call typed,ROOTFS,--rootfs) $(if $(filter 1,$(RELAXED_MATH)),--relaxed-math)

.DEFAULT_GOAL := help
.PHONY: help stress bench gemv hw-emu resnet18 mobilenetv2 smollm2 sdfgs synth vendor-hw-emu bitstream check-estimates test test-commands test-manual test-slow lint

help: ## List the targets; ARGS adds options to any of them
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

gemv: $(call installed,base) ## Run the 1024 x 1024 GEMV in software emulation
	$(FK) gemv 1024 1024 --specialize $(ARGS)

hw-emu: $(call installed,base) ## Run it in hardware emulation, and count its cycles
	$(FK) gemv 1024 1024 --specialize --mode hw-emu $(ARGS)

resnet18: ## Classify two photographs with ResNet-18, in float32 and int8
mobilenetv2: ## Classify them with MobileNetV2
resnet18 mobilenetv2: $(call installed,examples)
	"$(VENV)/bin/python" examples/resnet18/classify.py $@ $(ARGS)

smollm2: $(call installed,examples) ## Generate text with SmolLM2 in 4 bits, on the GEMV
	"$(VENV)/bin/python" examples/smollm2.py $(ARGS)

sdfgs: $(call installed,base) ## Write each kernel's SDFG to sdfgs/, and its Program to tests/goldens/
	"$(VENV)/bin/python" tests/support/goldens.py
	sed -e '/^#/d' sdfgs/commands.txt | while read -r file command; do \
	    $(FK) $$command --plan-only --save-sdfg sdfgs/$$file > /dev/null || exit; \
	done

synth: ## Synthesize KERNEL for DEVICE, and keep the report in bitstreams/
vendor-hw-emu: ## Build KERNEL for the hardware emulation of DEVICE's vendor, and test it there
bitstream: ## Build KERNEL for DEVICE, into bitstreams/
synth vendor-hw-emu bitstream: $(call installed,base) $(MODEL)
	$(FK) $(DESIGN) $(SETTINGS) --device "$(DEVICE)" --build $@

$(MODEL_resnet8): | $(call installed,onnx)
	"$(VENV)/bin/python" examples/resnet18/prepare.py resnet8

check-estimates: $(call installed,base) ## Hold the planner's LUT, DSP and RAM estimates against Yosys
	"$(VENV)/bin/python" benchmarks/resource_estimates.py $(ARGS)

test: $(call installed,test) ## Run the tests
	$(RUN) pytest -n $(JOBS) --dist loadfile $(ARGS)

test-commands: $(call installed,test) ## Run only the quick tests of the commands
	$(RUN) pytest -n $(JOBS) tests/cli/test_commands.py tests/cli/test_refusals.py $(ARGS)

test-manual: $(call installed,test) ## Run the manual's examples, and the main job from an installed wheel
	$(RUN) pytest -n $(JOBS) -m slow tests/cli/test_installation.py tests/test_docs.py $(ARGS)

test-slow: $(call installed,test) ## Run the tests that `test` leaves out
	$(RUN) pytest -n $(JOBS) --dist loadfile -m slow $(ARGS)

stress: $(call installed,test) ## Run thousands of random problems, then some under ASan and UBSan
	PYTHONPATH=tests $(RUN) support.stress --jobs $(JOBS) $(ARGS)
	PYTHONPATH=tests FPGA_KERNELS_SANITIZE=1 $(RUN) support.stress --jobs $(JOBS) --count 15 --no-hardware

bench: $(call installed,bench) ## Measure every figure of docs/performance.md
	"$(VENV)/bin/python" benchmarks/run.py $(ARGS)

lint: $(call installed,lint) ## Check the style of all code, and the package's types and imports
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy fpga_kernels
	"$(VENV)/bin/lint-imports" --no-cache

.venv/bin/pip:
	$(or $(PYTHON),$(error Python 3.10 to 3.12 is needed; install it, or set PYTHON)) -m venv .venv

$(addprefix .venv/installed-,base onnx test lint bench examples): .venv/installed-%: pyproject.toml | .venv/bin/pip
	$(RUN) pip install --quiet --disable-pip-version-check --editable ".$(if $(filter-out base,$*),[$*])"
	@touch $@
