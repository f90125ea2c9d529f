# SPDX-License-Identifier: MIT
# Installing and packaging. docs/install.md describes each way.

PREFIX ?= /usr/local
STAGE = $(DESTDIR)$(PREFIX)
RELEASE := hangdx-$(VERSION)
STATIC_RELEASE := $(RELEASE)-linux-$(ARCH)
STATIC := $(BUILD)/static/hangdx
SUITE ?= bookworm

# What `hangdx help --format NAME` prints, and where it goes.
MANUALS := man:man/man1/hangdx.1 bash:bash-completion/completions/hangdx \
	zsh:zsh/site-functions/_hangdx fish:fish/vendor_completions.d/hangdx.fish
UNITS := $(notdir $(wildcard examples/deploy/systemd/*.service))
INSTALLED_DOCS := README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples charts

# pkg-config cannot say what Debian's libzmq.a needs, and Debian renames libuv.a.
STATIC_LIBS = $(patsubst -luv,$(shell pkg-config --silence-errors --libs libuv-static || echo -luv),\
	$(LIBS)) -lsodium -lpgm -lnorm -lprotokit -lbsd -lmd -lz -llzma -lbz2 -lzstd -lstdc++ -lm
STATIC_LDFLAGS := -static -Wl,--gc-sections,--wrap=dlopen,-Map=$(STATIC).map

.PHONY: install uninstall dist deb static wheel static-files test-install test-fresh

install: all ## install below PREFIX (/usr/local), staged in DESTDIR if that is set
	install -D -m 755 $(BUILD)/hangdx '$(STAGE)/bin/hangdx'
	install -D -m 644 $(BUILD)/libhangdx.so '$(STAGE)/lib/hangdx/libhangdx.so'
	@install -d '$(STAGE)/lib/systemd/system'
	@for unit in $(UNITS); do sed 's|^ExecStart=|&$(PREFIX)/bin/|' examples/deploy/systemd/$$unit | \
		install -m 644 /dev/stdin '$(STAGE)'/lib/systemd/system/$$unit || exit; done
	@install -D -m 644 examples/deploy/systemd/sysusers.conf '$(STAGE)/lib/sysusers.d/hangdx.conf'
	@for manual in $(MANUALS); do text=$$($(BUILD)/hangdx help --format $${manual%:*}) && \
		printf '%s\n' "$$text" | install -D -m 644 /dev/stdin '$(STAGE)'/share/$${manual#*:} \
		|| exit; done
	@for file in $$(find -L $(wildcard $(INSTALLED_DOCS)) -type f ! -name '*.pyc'); do \
		install -D -m 644 $$file '$(STAGE)'/share/doc/hangdx/$$file || exit; done

uninstall: ## remove what `make install` put below PREFIX
	rm -f '$(STAGE)/bin/hangdx' '$(STAGE)/lib/sysusers.d/hangdx.conf'
	@rm -f $(UNITS:%='$(STAGE)/lib/systemd/system/%')
	rm -rf '$(STAGE)/lib/hangdx' '$(STAGE)/share/doc/hangdx'
	@for manual in $(MANUALS); do rm -f '$(STAGE)'/share/$${manual#*:} || exit; done

dist: ## pack the last commit's source as build/hangdx-VERSION.tar.gz
	@mkdir -p $(BUILD)
	git archive --prefix=$(RELEASE)/ -o $(BUILD)/$(RELEASE).tar.gz HEAD

deb: ## make build/hangdx_VERSION_ARCH.deb
	@scripts/install-packages build deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory $(JOBS) install DESTDIR=$(BUILD)/deb/debian/hangdx PREFIX=/usr
	@packaging/make-deb $(BUILD)/deb $(VERSION)

static: ## make a binary that needs no libraries, in build/hangdx-VERSION-linux-ARCH.tar.gz
	@scripts/install-packages build static
	@$(MAKE) --no-print-directory $(JOBS) static-files
	tar -C $(BUILD)/static --owner=0 --group=0 --sort=name --transform='s|^files|$(STATIC_RELEASE)|' \
		-czf $(BUILD)/$(STATIC_RELEASE).tar.gz files

wheel: ## make build/hangdx-VERSION-*.whl, for pip on any glibc Linux with this CPU
	@scripts/install-packages build static wheel
	@scripts/python-env wheel
	@rm -f $(BUILD)/hangdx-*.whl
	HANGDX_BUILD=$(BUILD) $$(scripts/python-env --path wheel) -m build --wheel --outdir $(BUILD)

# pip builds this too, so it installs nothing.
static-files: $(STATIC) $(BUILD)/libhangdx.so
	@packaging/static-files $(BUILD)

# glibc warns of every function that could load a module. packaging/static.c sees that none does.
$(STATIC): $(BUILD)/obj/main.o $(BUILD)/obj/packaging/static.o $(CORE)
	@echo "  LINK  $@"
	@mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(STATIC_LDFLAGS) $^ -o $@ \
		-Wl,--start-group $(STATIC_LIBS) -Wl,--end-group >$@.log 2>&1 || { cat $@.log >&2; exit 1; }

test-install: all test-python ## install each way, and check examples/deploy (as root)
	@scripts/install-packages demo install
	@scripts/python-env deploy
	BUILD=$(BUILD) HANGDX=$(abspath $(BUILD)/hangdx) $(TEST_PYTHON) -m pytest $(PYTEST_ARGS) \
		tests/install tests/system/test_manual.py

test-fresh: ## run `make demo` in a new root of SUITE (bookworm, noble) with only git and make (as root)
	@scripts/install-packages fresh
	@root=$$(mktemp -d /var/tmp/hangdx-$(SUITE).XXXXXX) && chmod 755 $$root && \
		trap 'rm -rf --one-file-system $$root' EXIT && \
		tests/install/fresh-root $$root $(SUITE) demo $(FRESH_TARGETS)
