# SPDX-License-Identifier: BSD-2-Clause
# Build from the release's tarball: rpmbuild -tb anydapl-VERSION.tar.gz

# Use the same path for dat.conf as dapl does, so that ours never hides the administrator's.
%if 0%{?suse_version}
%global confdir %{_sysconfdir}
%else
%global confdir %{_sysconfdir}/rdma
%endif

# The packages provide a version of dapl that is later than its last release, 2.1.10.
%global dapl_version 2.2

Name:           anydapl
Version:        0.1.0
Release:        1%{?dist}
Summary:        DAT (uDAPL) libraries that need no RDMA hardware
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(json-c) >= 0.13
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(libibverbs) >= 1.11.32
BuildRequires:  pkgconfig(libisal) >= 2.29
BuildRequires:  pkgconfig(openssl) >= 1.1.1
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(valgrind)
Recommends:     %{name}-verbs
Provides:       dapl = %{dapl_version}
Obsoletes:      dapl < %{dapl_version}

%description
anydapl implements DAT 2.0, the Direct Access Transport interface to RDMA.
Programs built for dapl run on it unmodified. This package has the registry and
the shm, tcp and auto providers.

%package verbs
Summary:        DAT (uDAPL) provider for InfiniBand, RoCE and iWARP adapters
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description verbs
The verbs provider of anydapl. It also serves the dat.conf entries that name
the providers of dapl.

%package ofi
Summary:        DAT (uDAPL) provider for the networks of libfabric
Requires:       %{name}%{?_isa} = %{version}-%{release}
# libfabric is loaded with dlopen(), so the dependency scan does not find it.
%if 0%{?__isa_bits} == 32
Requires:       libfabric.so.1
%else
Requires:       libfabric.so.1()(64bit)
%endif

%description ofi
The ofi provider of anydapl.

%package devel
Summary:        DAT (uDAPL) headers and programming manual
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       dapl-devel = %{dapl_version}
Obsoletes:      dapl-devel < %{dapl_version}

%description devel
What is needed to build programs and providers for anydapl.

%package utils
Summary:        Tools to inspect, test and measure DAT (uDAPL) adapters
Requires:       %{name}%{?_isa} = %{version}-%{release}
Provides:       dapl-utils = %{dapl_version}
Obsoletes:      dapl-utils < %{dapl_version}

%description utils
The commands of anydapl, and the manual pages of dat.conf and of the providers.

%prep
%setup -q

%build
# Keeps libtool from giving the programs a run path.
export LT_SYS_LIBRARY_PATH=%{_libdir}:
%configure --sysconfdir=%{confdir} --disable-dependency-tracking
%make_build

%install
%make_install
# Providers are loaded by their full names, and never linked to.
rm %{buildroot}%{_libdir}/*.la %{buildroot}%{_libdir}/libdapl*.so

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
%license LICENSE
%doc ChangeLog README.md docs/*.md docs/*.svg
%config(noreplace) %{confdir}/dat.conf
%{_libdir}/libanydapl-core.so
%{_libdir}/libanydapl-soft.so
%{_libdir}/libdaplauto.so.*
%{_libdir}/libdaplshm.so.*
%{_libdir}/libdapltcp.so.*
%{_libdir}/libdat*.so.*
# MPI libraries open this name.
%{_libdir}/libdat2.so

%files verbs
%{_libdir}/libdaplverbs.so.*

%files ofi
%{_libdir}/libdaplofi.so.*

%files devel
%doc examples/*.c
%{_includedir}/*
%{_libdir}/libdat*.so
%exclude %{_libdir}/libdat2.so
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man3/*

%files utils
%{_bindir}/*
%{_mandir}/man[157]/*
